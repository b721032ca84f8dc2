# Borkowski et al., 2019: lung and colon H&E patches, labelled by its authors.
kind: labels
licence: LC25000; offered to AI researchers with no formal licence
stain: H&E
labels:
  colon_aca: {name: Colorectal adenocarcinoma, site: colon}
  colon_n: {name: Normal colon, site: colon}
  lung_aca: {name: Adenocarcinoma of the lung, site: lung}
  lung_n: {name: Normal lung, site: lung}
  lung_scc: {name: Squamous cell carcinoma of the lung, site: lung}
