"""What the estimates mean, in words. They speak of association, and never of cause.

It takes two steps, and neither needs the rows, so a saved model can be explained too.

1. `meaning` reads off the design what each coefficient compares, as the `records`. `variables` names a variable's
   groups, its zero and its step for that, and `vocabulary` has the labels and the units of the columns.
2. `explanation` makes paragraphs of those, from `term_sentences`, `event_sentences` and `fit_sentences`.
"""
