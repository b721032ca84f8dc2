loader: hicervix
where: Ask for HiCervix through github.com/Scu-sen/HiCervix. It has test.csv beside test/.
prompt: Shown is an image of cervical cytological cells. Which category do the cells most likely belong to?
expected: {all: 8051}
classes:
  ASC: Atypical squamous cell
  negative: Negative for intraepithelial lesion or malignancy
  AGC: Atypical glandular cell
  microbe: Organism
