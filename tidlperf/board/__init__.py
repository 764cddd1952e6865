"""All that runs on the board. It needs only Python 3.8, and imports nothing else of tidlperf.

The board measures and writes down facts. What they mean is worked out on the PC.
"""
