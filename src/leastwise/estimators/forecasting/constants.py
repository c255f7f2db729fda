"""The forecaster's numbers, by their jobs. They were set on the series in docs/time.md that are
marked as tuned on, where halving or doubling any one moves the error by about 1% or less."""

# What makes rows series: few share a step, and many come one step after another.
MOST_REPEATS, LEAST_FOLLOWING, FEWEST_STEPS = 0.01, 0.45, 3
MOST_SERIES, MOST_SERIES_CANDIDATES, ROWS_TO_FIND_SERIES = 50_000, 10, 2**17

# The shared terms. A cycle is offered once the rows go so many times round it.
FEWEST_CYCLES, LEAST_CYCLE_CORRELATION = 1.15, 0.15
FIRST_STRENGTH, STEPS = 0.3, 20
LEAST_NOISE = 0.2  # beside the usual series'
COST_OF_DF, LEAST_EVIDENCE = 2.0, 2.0  # in deviance, and in log evidence for a term to stay
RECURRING_DAY_T, IMAGINED_YEARS, MOST_RECURRING_DAYS = 4.0, 3.0, 60
FIRST_PLACE = -1  # the date's terms are listed before all the table's columns

# A series' own cycles. Memories are mean ages, in cycles.
CYCLE_MEMORIES, CYCLE_PRIOR, CYCLE_DOUBT, MOST_OF_CYCLE = (0.0, 2.0, 8.0), 0.3, 5.0, 1.2

# The rules. Each level's memory is so many times the last. The slopes' are shares of the series'
# length, but at least so many steps, and a slope dies away over so many times its memory.
MEMORY_RATIO = 3.0
SLOPE_MEMORIES, LEAST_SLOPE_MEMORIES, DAMPING = (0.02, 0.12, 1.0), (3.0, 8.0, 20.0), 2.0
STEADY = 100.0  # the memory by which the last slope is damped, in lengths of the series
LEAST_SPREAD = 0.1  # of the steps, squared, so that one or two rows make no steep slope
# The blend. A miss beyond so many upper quartiles is wild.
WILD_MISS, PULL, SHARPNESS = 1.5, 200.0, 2.0
SERIES_POWER = 0.5  # S series count as S to this power of independent ones

# The intervals. So many imagined misses, from t on so many degrees of freedom, join the real ones.
IMAGINED, TAIL_DF, QUANTILES = 10.0, 6, 1000
DOUBT, COST_OF_TERMS, RECENT_SHARE = 2.0, 2.0, 0.05
LEAST_SIZE, LEAST_VARIANCE_OF_SIZES = 0.01, 0.02

# The trend's knots. It goes on for so many times the data's span, and is flat from there.
FARTHEST, KNOT_RATIO, MOST_KNOTS_AHEAD, MOST_STEPS_LATE = 4, 1.3, 4000, 12
PAST_KNOTS, PAST_KNOTS_OF_PANEL, STEPS_TO_A_KNOT = 60, 16, 4
TREND_CELLS, MOST_TREND_CELLS = 2**17, 2**21  # the second, to reach the horizon

# Effort. These bound the time.
MOST_ROWS, FEWEST_SAMPLED, MOST_PERIODS = 40_000, 4, 200
MOST_VARIABLES, MOST_LEVELS, KNOTS_IN_ALL, MOST_KNOTS, YEAR_KNOTS = 100, 400, 300, 20, 52
CELLS_AT_ONCE, MOST_MISSES = 2**18, 30_000
