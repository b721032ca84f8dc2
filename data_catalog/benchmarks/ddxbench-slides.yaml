loader: slide_table
where: DDxBench is private. Bring your own cases as a cohort table with slide and diagnosis.
expected: {all: 150}
