"""The screens. Each module declares its parts, actions and downloads, and has a template of the same name.

files        the bar that opens data, above every screen of the workbench
data         the columns, the rows, and how they were read
model        the formula and the options of a fit
results      a fit's estimates, words, checks, plot and working
questions    a test and a prediction
table        the models that were kept
papers       a balance table of the data, and a figure of the kept models
experiments  the scenarios, with sliders
line         points that can be dragged, which begin as one of the `starting_points`
"""
