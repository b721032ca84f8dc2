loader: question_table
where: Give a table with image, question, options and answer.
