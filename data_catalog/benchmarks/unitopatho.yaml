loader: unitopatho
where: Get UniToPatho from IEEE DataPort (see github.com/EIDOSLAB/UNITOPATHO). Its folder 800 has test.csv and the images.
prompt: Shown is a colorectal tissue biopsy image. What is the most likely diagnosis?
expected: {all: 2399}  # as in Table 10; the paper's text says 2,799
classes:
  NORM: Normal
  HP: Hyperplastic polyp
  TA.HG: Tubular adenoma, high-grade dysplasia
  TA.LG: Tubular adenoma, low-grade dysplasia
  TVA.HG: Tubulo-villous adenoma, high-grade dysplasia
  TVA.LG: Tubulo-villous adenoma, low-grade dysplasia
