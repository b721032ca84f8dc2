loader: pathmmu
where: >-
  Download jamessyx/PathMMU from Hugging Face: data.json beside images/. It has only some of the images;
  its instructions.md says how to gather the rest.
# The paper's counts. Its text gives 1,156 for test-tiny, and its tables 1,150.
expected:
  all: 10317
  val: 699
  test-tiny: 1150
  test: 9618
  PubMed/test-tiny: 281
  PubMed/test: 3068
  SocialPath/test-tiny: 229
  SocialPath/test: 1796
  EduContent/test-tiny: 255
  EduContent/test: 1938
  Atlas/test-tiny: 208
  Atlas/test: 1007
  PathCLS/test-tiny: 177
  PathCLS/test: 1809
