loader: caption_table
where: PathQABench is private. Bring your own cases as a table with image and caption.
prompt: >-
  Generate a detailed caption for this image that describes the key morphological features observed.
  Do not suggest any diagnosis or further testing.
expected: {all: 105}
