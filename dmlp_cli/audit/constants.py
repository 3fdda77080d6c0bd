"""The audit's tuned constants. A distance is one less a cosine."""

# The neighbours searched for each row, and so the largest group that a gap can part from the other rows.
NEIGHBOURS = 24
# The principal axes that the search uses.
AXES = 192
# The size of the search's cells. Larger ones find more, and take longer.
ROWS_PER_CELL = 160
# Axes with less variance than this, as a multiple of the mean, are hardly whitened: variants differ along them.
FEATURE_DAMPING, SPECTRUM_DAMPING = 20.0, 0.5
# The largest ratio of the distance to a row's last relative to the distance to its next neighbour.
DUPLICATE_GAP, GROUP_GAP = 0.4, 0.72
# Relatives are closer than unrelated rows would come in a data set this many times larger.
CHANCE_MARGIN = 30
# Within these shares of the distance between unrelated rows, a pair is one picture however many others are as close.
SAME_FEATURES, SAME_PIXELS = 0.1, 0.002
# Standard deviations by which look-alikes that differ in label must outnumber those that agree.
BEYOND_CHANCE = 2.5

# The rank of the neighbour that stands for the unrelated rows nearby.
REFERENCE = 10
# Shares of the distance to the reference: a pair is registered below the first, and one picture below the second.
SCREEN, PIXEL_GAP = 0.4, 0.2
# The largest difference between registered thumbnails of one picture.
MOST_DIFFERENCE = 0.025
# Registration's Gaussian blurs from coarse to fine, and the blur that counts as shading. A thumbnail is 2 wide.
BLURS, SHADING_BLUR = (0.11, 0.07, 0.055), 0.14
# Registration's largest shift or log zoom, and the Levenberg-Marquardt damping of its steps.
FURTHEST_MOVE, STEP_DAMPING = 0.3, 0.05
# In levels of 255: where brightening may have clipped a pixel, and the rounding noise of a flat thumbnail.
NEARLY_WHITE, ROUNDING = 235, 0.15

# In levels of 255: a blank image's range in its thumbnail and, with sensor noise, at full size.
FLAT_RANGE, NOISE_RANGE = 5, 40
# An image is dark if no more than this share of its pixels reach this level.
BRIGHTEST_SHARE, DARK_BELOW = 0.03, 40
# A blank image's range and a dark image's light are also under these shares of the data set's medians.
SHARE_OF_USUAL_RANGE, SHARE_OF_USUAL_LIGHT = 0.1, 0.4

# The centres that the classes of a large data set share by their sizes. Every class has one at least.
CENTRES = 24
# The weight in its class's centres of a row that no neighbour's label supports.
LEAST_WEIGHT = 0.01
# Outliers lie DEPTH * sqrt(IQR) below the median typicality, but at most MOST_RANGES * IQR and at least LEAST_DEPTH.
DEPTH, MOST_RANGES, LEAST_DEPTH = 1.5, 8.0, 0.02

# In median spreads. Weak columns tell one picture from another, so the search scales all but the weakest alike.
WIDEST_COLUMN = 0.5

# Two boxes of one image are one box drawn twice if their intersection is this share of their union.
SAME_BOX = 0.9

# outlier_score compares a row with this many of its class, and takes the mean distance to the nearest of them.
CLASS_REFERENCES, CLASS_NEIGHBOURS = 256, 20
# In interquartile ranges of that score: an outlier's above its class's median, and an atypical row's above all rows'.
OUTLIER_DEPTH, ATYPICAL_DEPTH = 2.0, 1.5
# Of the rows.
MOST_ATYPICAL = 0.03
