loader: multipathqa
where: >-
  Download MultiPathQA.csv from the Hugging Face data set tbuckley/MultiPathQA, and put its slides
  (from the GDC, GTEx and PANDA) anywhere under the same folder.
expected: {all: 934, tcga: 221, gtex: 191, panda: 197, tcga_slidebench: 197, tcga_expert_vqa: 128}
