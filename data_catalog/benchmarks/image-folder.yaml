loader: image_folder
where: Give a folder of class folders, or one with a table of image and label.
prompt: What is the most likely diagnosis?
