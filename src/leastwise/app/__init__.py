"""The page of `leastwise app`: a server on the user's own machine, and the files that it sends to the browser.

The browser holds the *state*, which is the text of every control by name. A name begins with its *section*, as in
"model.formula". The page is made of *parts*, each of which is drawn from a few sections. When one of those changes, the
browser sends the state and gets that part's HTML. An *action* works out a change to the state, as a click on a column
does to the formula, and a *download* makes a file. All the statistics are those of `leastwise.api`.

    server      binds the port, and runs until it is interrupted
    guard       who may ask, and what the browser may load
    routes      the addresses; it and `guard` alone know Starlette
    worker      the one thread that computes, with its progress and its way to stop
    handlers    answers a request for parts, for an action or for a download
    screen      what a screen declares: its parts, actions and downloads
    screens/    a module for each screen, which has a template of the same name
    workspace   the data that have been read, and the fits that have been made
    state       the controls' values, and the refusal that points to one
    forms       controls made from the table of options, and the options read back from them
    templates/  the HTML, with a macro for each part
    static/     the style sheets, and the JavaScript, whose map is in main.js
"""

from leastwise.app.server import serve

__all__ = ["serve"]
