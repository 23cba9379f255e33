"""The saved form of a model, and its earlier formats. docs/reference/saved-models.md describes the file.

A model's *plain* form is the JSON values that hold it: dicts, lists, text and finite numbers. A pickle holds it too.

    schema     what is saved, field by field
    encoding   from a model to its plain form
    decoding   from the plain form to a model, with checks that the parts fit together
    migration  from each earlier format to the next
    storage    the file, with its format number and checksum
"""
