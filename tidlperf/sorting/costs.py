"""What an interpretation of a log pays for each thing that it must assume. The cheapest interpretation wins.

Only the order of these figures matters, and whether two lie within RIVAL_MARGIN of each other. The comments give the
comparisons that they were chosen for, and scripts/sorting_benchmark.py checks the whole.
"""

# An interpretation that costs less than this much more than the best, and gives other totals, makes the best a guess.
RIVAL_MARGIN = 3.0
# The margin where the best has another network run inside each call of one. Only threads do that, and seldom so
# regularly, so an interpretation in which the calls vary (VARYING_CALLS) is then a rival.
RIVAL_MARGIN_IF_INTERRUPTED = 5.5

# What is stated.
UNSTATED_NETWORK = 6.0  # with no start-up lines, `A B A B` is plainly one network and not two
UNANNOUNCED_NETWORK = 11.0  # beside others that have start-up lines
SURPLUS_SUBGRAPH = 12.0  # more than announced: about as likely as a network that was not announced
MISSING_SUBGRAPH = 8.0
IDLE_MODEL = 2.0  # it was loaded, and printed nothing
BEYOND_SPLIT = 4.0  # a network that --split does not mention
MATCHED_MODEL = -5.0  # a network has just the subgraphs of a --model
OUT_OF_LOAD_ORDER = 0.1  # only a tie-break: applications call their models in any order

# The order of the tables.
LOST_TABLE = 2.0  # for each missing table. From three on, it is cheaper to assume that the calls vary
VARYING_CALLS = 5.0  # about as likely as a second network, unless start-up lines say
UNLIKELY_START = 0.5  # inferences are counted by the less likely of two subgraphs: the first, or the rarest
NEVER_TOGETHER = 10.0  # `A A A B B B` as one network

# Tables with equal ids.
EQUAL_IDS = 4.0  # a further subgraph that nothing states: about as likely as a mixture
MIXED_TIMINGS = 6.0  # one subgraph with two unlike timings, however clear they are
TIMINGS_AGREE = -0.5  # a stated subgraph that the timings bear out, though too few to show it alone
TWINS = 4.0  # two subgraphs that timings cannot tell apart: likelier than a missing one
