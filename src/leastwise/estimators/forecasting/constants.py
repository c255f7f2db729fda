"""The forecaster's numbers, set on the series that docs/methods/time.md marks as tuned on.

There, halving or doubling one of those that steer the blend moves the error by about 1% or less.
"""

# What makes rows series.
MOST_REPEATS = 0.01  # the share of the rows that may share a step with another
LEAST_FOLLOWING = 0.45  # the share that must come one step after another
FEWEST_STEPS = 3  # to a series, on average

# The shared terms.
FEWEST_CYCLES = 1.15  # how often the rows must go round a cycle for it to be offered
LEAST_CYCLE_CORRELATION = 0.15  # of the changes a cycle apart, where times are plain numbers
LEAST_NOISE = 0.2  # the least that a series' noise counts as, beside the usual series'
LEAST_EVIDENCE = 2.0  # the log evidence at which a term stays
RECURRING_DAY_T = 5.0  # the t at which one of some 2,000 candidate days is taken
IMAGINED_YEARS = 3.0  # of usual scatter, which steady that t

# A series' own cycles.
CYCLE_MEMORIES = (0.0, 2.0, 8.0)  # the mean ages, in cycles, of the averages that are blended
CYCLE_RIDGE = 5.0  # in deviations' worth, which draws the blend towards none
MOST_OF_CYCLE = 1.2  # the most that its weights sum to, for a season that is still growing

# The rules.
MEMORY_RATIO = 3.0  # of each level's mean age to the one before
SLOPE_MEMORIES = (0.02, 0.12, 1.0)  # the slopes' mean ages, as shares of the series' length
LEAST_SLOPE_MEMORIES = (3.0, 8.0, 20.0)  # in steps
DAMPING = 2.0  # a slope dies away over so many times its memory
STEADY_MEMORY = 100.0  # in lengths of the series: that by which the steady slope is damped

# The blend of the rules.
WILD_MISS = 1.5  # in upper quartiles: a larger miss counts for less
PULL = 200.0  # in independent misses: how firmly a blend is drawn to that of the horizon before
SHARPNESS = 2.0  # with which the first blend prefers the rules that do best alone
SERIES_POWER = 0.5  # S series count as S to this power of independent ones

# The intervals.
IMAGINED_MISSES, IMAGINED_DF = 10.0, 6  # so many from Student's t join the real ones
INFLATION = 2.0  # a size from n independent misses, or after n/df rows to a term, grows by this/n
RECENT_SHARE = 0.05  # of the steps: the memory of the latest misses' size
LEAST_SIZE = 0.01  # beside the usual series'

# The trend's knots.
FARTHEST = 4  # in spans of the data: the trend is flat from there
KNOT_RATIO = 1.3  # of each future knot's distance to the one before
PAST_KNOTS, PAST_KNOTS_OF_PANEL, STEPS_TO_A_KNOT = 60, 16, 4
MOST_STEPS_LATE = 12  # a series that ends no earlier than this is still alive

# Where the terms are listed: before all the table's columns.
TREND_PLACE, CYCLE_PLACE, SERIES_PLACE = -3, -2, -1

# Effort. These bound the time and the memory.
MOST_SERIES, MOST_SERIES_CANDIDATES, ROWS_TO_FIND_SERIES = 50_000, 10, 2**17
MOST_ROWS, FEWEST_SAMPLED_SERIES, MOST_PERIODS = 40_000, 4, 200
MOST_VARIABLES, MOST_LEVELS, MOST_RECURRING_DAYS, ITERATIONS = 100, 400, 60, 20
KNOTS_IN_ALL, MOST_KNOTS, YEAR_KNOTS, MOST_CYCLE_KNOTS = 300, 20, 52, 672
PAST_CELLS, CYCLE_CELLS, CELLS_AT_ONCE, MOST_MISSES = 2**17, 2**21, 2**18, 30_000
