loader: case_table
where: >-
  DDxBench is private. Bring your own cases as a table with images and diagnosis,
  or as a cohort table with slide, diagnosis and annotations.
expected: {all: 150}
