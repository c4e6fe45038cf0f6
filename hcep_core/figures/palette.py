"""One palette, Okabe and Ito's, which colour-blind readers can tell apart on light and on dark."""

BLUE = "#1F83C0"
ORANGE = "#E69F00"
GREEN = "#009E73"
GREY = "#8C8C8C"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", "#D55E00", "#B5A400", GREY)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "star", "triangle-down")
