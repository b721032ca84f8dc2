loader: question_table
where: PathQABench is private. Bring your own cases as a table with image, question, options and answer.
expected: {all: 105}  # as in Table 11; the paper's text says 150
