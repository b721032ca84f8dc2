# Site, then diagnosis, then its other names. Word order, "of the" and British spelling make no difference.
# Every diagnosis of the paper's Table 3 is here. The synonyms are model-written; no pathologist has reviewed them.
# A name without its site, such as "adenocarcinoma", counts only when the case's site is that one.
brain:
  aliases: [cerebral, cerebellum, cerebellar, cns, intracranial, meninges, pituitary]
  diagnoses:
    Anaplastic Astrocytoma: [astrocytoma grade 3, astrocytoma grade iii]
    Ependymoma: []
    Glioblastoma: [gbm, glioblastoma multiforme]
    Medulloblastoma: []
    Meningioma: []
    Oligodendroglioma: []
    Pilocytic Astrocytoma: []
    Pituitary Adenoma: [pituitary neuroendocrine tumor, pitnet]
breast:
  aliases: [mammary]
  diagnoses:
    Invasive Breast Carcinoma of No Special Type (NST):
      [invasive ductal carcinoma, infiltrating ductal carcinoma, invasive carcinoma nst, idc]
    Invasive Lobular Carcinoma: [infiltrating lobular carcinoma, ilc]
    Ductal Carcinoma In Situ: [dcis]
    Lobular Carcinoma In Situ: [lcis]
    Fibroadenoma: []
adrenal:
  aliases: [adrenocortical]
  diagnoses:
    Adrenocortical Carcinoma: [adrenal cortical carcinoma]
    Adrenocortical Adenoma: [adrenal cortical adenoma]
    Pheochromocytoma: [phaeochromocytoma]
thyroid:
  diagnoses:
    Anaplastic Thyroid Carcinoma: [undifferentiated carcinoma]
    Follicular Thyroid Carcinoma: []
    Medullary Thyroid Carcinoma: []
    Papillary Thyroid Carcinoma: [ptc, follicular variant of papillary carcinoma]
    Follicular Adenoma: []
colon:
  aliases: [colorectal, colonic, rectum, rectal, sigmoid, cecum, caecum, colorectum]
  diagnoses:
    Colorectal Adenocarcinoma: [colorectal carcinoma]
    Tubular Adenoma: []
    Tubulovillous Adenoma: [tubulo-villous adenoma]
    Hyperplastic Polyp: []
    Normal Colon: []
esophagus:
  aliases: [esophageal]
  diagnoses:
    Esophageal Adenocarcinoma: []
    Esophageal Squamous Cell Carcinoma: []
stomach:
  aliases: [gastric]
  diagnoses:
    Gastric Adenocarcinoma: []
    Gastric Signet Ring Cell Carcinoma: [signet ring cell adenocarcinoma, poorly cohesive carcinoma]
anus:
  aliases: [anal]
  diagnoses:
    Squamous Cell Carcinoma of the Anus: []
ovary:
  aliases: [ovarian]
  diagnoses:
    Clear Cell Carcinoma of the Ovary: [clear cell adenocarcinoma]
    Endometrioid Carcinoma of the Ovary: [endometrioid adenocarcinoma]
    High-Grade Serous Carcinoma of the Ovary: [hgsc, high-grade serous adenocarcinoma]
    Low-Grade Serous Carcinoma of the Ovary: [lgsc]
    Mucinous Carcinoma of the Ovary: [mucinous adenocarcinoma, mucinous cystadenocarcinoma]
    Serous Borderline Tumor of the Ovary: [atypical proliferative serous tumor]
uterus:
  aliases: [uterine, endometrium, endometrial]
  diagnoses:
    Clear Cell Carcinoma of the Uterus: [clear cell adenocarcinoma]
    Endometrioid Carcinoma of the Uterus: [endometrioid adenocarcinoma]
    Serous Carcinoma of the Uterus: [serous adenocarcinoma]
cervix:
  aliases: [cervical]
  diagnoses:
    Squamous Cell Carcinoma of the Cervix: []
    Adenocarcinoma of the Cervix: []
lung:
  aliases: [pulmonary, bronchus, bronchial]
  diagnoses:
    Adenocarcinoma of the Lung: [luad]
    Atypical Carcinoid Tumor: [atypical carcinoid]
    Typical Carcinoid Tumor: [typical carcinoid]
    Large Cell Neuroendocrine Carcinoma: [lcnec]
    Small Cell Carcinoma of the Lung: [sclc, small cell neuroendocrine carcinoma]
    Squamous Cell Carcinoma of the Lung: [lusc]
    Normal Lung: []
prostate:
  aliases: [prostatic]
  diagnoses:
    Prostatic Adenocarcinoma: [prostate carcinoma]
    Benign Prostatic Hyperplasia: [bph]
testis:
  aliases: [testicular, testicle]
  diagnoses:
    Seminoma: []
    Embryonal Carcinoma: []
liver:
  aliases: [hepatic]
  diagnoses:
    Hepatocellular Carcinoma: [hcc]
    Cholangiocarcinoma: []
pancreas:
  aliases: [pancreatic]
  diagnoses:
    Pancreatic Adenocarcinoma: [pdac]
    Pancreatic Neuroendocrine Tumor (PanNET): [pannet, pnet]
skin:
  aliases: [cutaneous]
  diagnoses:
    Cutaneous Squamous Cell Carcinoma: []
    Malignant Melanoma: [melanoma]
    Merkel Cell Carcinoma: []
    Basal Cell Carcinoma: [bcc]
bladder:
  aliases: [vesical]
  diagnoses:
    Adenocarcinoma of the Bladder: []
    Urothelial Carcinoma: [transitional cell carcinoma]
kidney:
  aliases: [renal, ureter, ureteral, upper tract]
  diagnoses:
    Chromophobe Renal Cell Carcinoma: [chromophobe carcinoma]
    Clear Cell Renal Cell Carcinoma: [ccrcc]
    Nephroblastoma (Wilms Tumor): [wilms tumor]
    Papillary Renal Cell Carcinoma: []
    Renal Oncocytoma: []
    Upper Tract Urothelial Carcinoma: [transitional cell carcinoma, utuc]
