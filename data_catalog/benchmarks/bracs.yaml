loader: bracs
where: Register at www.bracs.icar.cnr.it for BRACS_RoI, which has latest_version/test/CLASS/*.png.
prompt: Shown is a breast tissue biopsy image. What is the most likely diagnosis?
expected: {all: 570}
classes:
  0_N: Normal tissue
  1_PB: Pathological benign
  2_UDH: Usual ductal hyperplasia  # the paper's "unusual" is a slip
  3_FEA: Flat epithelial atypia
  4_ADH: Atypical ductal hyperplasia
  5_DCIS: Ductal carcinoma in situ
  6_IC: Invasive carcinoma
