"""The numbers that steer the search, by their jobs. They were tuned together, on the tables in
docs/methods/learning.md, so change one only with those figures in hand. What makes a column usable,
or a date's cycle worth offering, is a rule of its own and stands with it."""

from leastwise.estimators.smooth.priors import Shape

# The prior, as costs in deviance: -2 log of the odds against each thing that a model may have.
TRANSFORM_COST = 3.0
FIRST_TERM_COST = 3.0  # times the log of the number of variables, in threes
CURVES_COST, CURVE_COST = 4.0, 0.3  # for having any, and for each variable on offer
TERM_COST, PAIR_COST = 0.5, 8.0
RIDGE_COST = 10.0  # for keeping every column of a wide table, where the lasso keeps a few
# With so many rows to a term, little is lost by leaving out one that only just shows. So the first
# term costs one more for each such number of rows, up to a limit.
AMPLE_ROWS, MOST_FOR_AMPLE_ROWS = 50, 5.0

# The deviance. Squared errors are a noisy guide on few rows, so the likelihood counts as so many.
LIKELIHOOD_ROWS = 20
WINSORISED_SHARE = 0.003  # so many of the largest errors count for no more than the next
EXACT_SHARE = 1e-12  # fits that leave less of the squares are all alike exact

# The shares of candidate terms that are null, or real at each strength, start from these counts.
NULL_PAIRS, NULL_VARIABLES, REAL_AT_EACH_STRENGTH = 3.0, 0.3 * 3.0, 0.02
# The log odds at which a term stays. To drop a real one costs more than to keep an idle one.
VARIABLE_ODDS, VARIABLE_ODDS_ON_AMPLE_ROWS = -2.0, 1.0
LEAST_VARIABLE_EVIDENCE, LEAST_PAIR_EVIDENCE = -0.3, -1.0
PAIR_THRESHOLD = 2.0  # times its log prior odds against, as it is judged at its best strength

# Each kind of strength is drawn towards its like. Left alone, few rows would overfit them.
POOLING = {Shape.LINE: 2.0, Shape.GAP: 1.0, Shape.PAIR: 1.0}
POOLING |= dict.fromkeys((Shape.SMOOTH, Shape.ROUGH, Shape.LEVELS), 4.0)

# Wild rows. A residual is cut back at so many deviations; from the second number it fades away.
CUT, WILD = 4.0, 8.0
# The deviation is read from this quantile, and the normal's, so up to 6% of the rows may be wild.
QUANTILE, NORMAL_QUANTILE = 0.94, 1.881
# So many rows that are held back may be signal, unless they lie so many times farther than their
# like. They are trusted if that lowers the held-out squared error of all the rows by this share.
FEWEST_ALIKE, FARTHER, TRUST_GAIN = 5, 3.0, 0.1
# The power of 1 - h on a held-out residual. At 0.5, a wild row could hide behind its leverage.
LEVERAGE_POWER = 0.25
# A mean's ceiling lies above the highest fitted value by their range times this over the rows.
HEADROOM, MOST_HEADROOM = 20.0, 0.15
# What a logarithm adds lies above as many of the other values as are 0, up to this share.
MOST_BELOW_ADDED = 0.05
# From so many rows a logarithm's fit takes `count_weights`.
ROWS_FOR_WEIGHTED_LOGS = 5000

# Variables. A value is wild if it lies so many times the width of the middle 90% outside them.
CURVE_FENCE, LINE_FENCE = 2.0, 10.0
# A curve is flat over its few outermost rows, which would otherwise set its ends alone.
TAIL_SHARE, MOST_IN_TAIL = 0.005, 5
FEWEST_IN_LEVEL, FEWEST_UNPLACED = 3, 10  # rows. These are for privacy, and were not tuned.
# Whole numbers may be codes if so many repeat, and this share of their effects is no curve.
FEWEST_CODES, JAGGED_SHARE = 5, 0.5
STEP_EVIDENCE = 40.0  # the F statistic at which a jump between two knots gets knots of its own
REACH = 0.5  # a straight line goes on past the data for this share of their range

# Screening pairs. With fewer rows, those that only simulation can find are not worth their
# variance; with more, the main effects take up too little of a pair to matter.
SIMULATED_ROWS, SIMULATIONS = range(500, 5000), 8
# So many simulations are also scored as if real. Larger evidence is too rare there to average.
CALIBRATIONS, RARE_EVIDENCE = 4, 4.0
OWN_VARIANCE_SHARE = 0.7  # of a score's variance, what follows the rows' own squared residuals

# A surface must lower the held-out deviance by so much, and by so much for each row.
SURFACE_COST, SURFACE_COST_A_ROW = 15.0, 0.03
PILOT_GAIN = 0.025  # by this share, a small one must lower the squared error first
ROWS_TO_ORDER_LEVELS = 15  # for each level, on average
FEWEST_FOR_METRIC = 300  # rows
LEAST_STRETCH = 0.1  # beside the largest, for a variable to stay in it
# An end of the target's range is a limit if this share of the rows, and so many, lie on it.
SHARE_AT_LIMIT, ROWS_AT_LIMIT = 0.05, 10

# Effort. These bound the time. Past the most variables, a table counts as wide.
MOST_ROWS, FEWEST_ROWS, MOST_SAMPLED_CELLS = 50_000, 2_000, 2**23
MOST_VARIABLES = 400
# The levels of the widest factor, and those of all the others together.
MOST_LEVELS, MOST_OTHER_LEVELS = 50_000, 2500
KNOTS_IN_ALL, MOST_KNOTS = 600, 40
CROSSED, CROSSED_ON_FEW_ROWS, FEW_ROWS = 20, 40, 2000  # variables from which pairs are made
PAIR_SHAPES, MOST_PAIR_LEVELS, MOST_PAIR_CELLS = 6, 100, 600
ROUNDS, PAIRS_A_ROUND, MOST_COEFFICIENTS, MOST_PRODUCTS_WITH_LEVELS = 4, 8, 1700, 2**23
# Updates of the strengths: from nothing, from a like fit's, and where each is costly.
STEPS, FEW_STEPS, COSTLY_STEPS = 8, 3, 2
DF_TOLERANCE, NEGLIGIBLE_DF, MOST_CLEANINGS = 0.05, 0.1, 12
COSTLY_COEFFICIENTS = 600  # from which twice as much is negligible
EXACT_LEVERAGE_ROWS, EXACT_LEVERAGE_PRODUCTS = 4000, 3e9
WIDE_FOLDS, WIDE_STRENGTHS = 5, 40

# With fewer levels, a factor costs less inside the square matrix than eliminated from it.
MANY_LEVELS = 100
