# Model-written and model-labelled captions, on which each run measures its text filter.
keep:
  - Crowded glands lined by atypical columnar cells invade a desmoplastic stroma.
  - Non-necrotising granulomas with multinucleated giant cells.
  - Basal cell carcinoma with peripheral palisading.
  - The tumour cells show strong nuclear staining for TTF-1.
  - Septate hyphae branching at acute angles, GMS stain.
  - Normal colonic mucosa with evenly spaced crypts.
  - Sheets of small blue cells with nuclear moulding and crush artefact.
  - Keratin pearls within nests of squamous cells.
  - Chronic gastritis with lymphoid follicles.
  - Reed-Sternberg cells in a mixed inflammatory background.
  - Steatosis and ballooned hepatocytes at high power.
  - Spindle cells in short fascicles with frequent mitoses.
drop:
  - This is an H&E stained slide.
  - Figure 3.
  - High power.
  - Image from the teaching set.
  - Microscopy.
  - See above.
  - A meta-analysis of twelve trials found no benefit from adjuvant therapy.
  - The incidence has doubled in the last thirty years.
  - Thanks to the laboratory staff for their help.
  - Lecture 4 covers the history of the microscope.
  - Guidelines recommend follow-up every six months.
  - The authors declare no conflict of interest.
