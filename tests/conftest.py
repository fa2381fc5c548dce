import os

from hypothesis import settings

from tests.broker import kafka  # noqa: F401

# Torch and BLAS slow to a crawl when their threads share cores with brokers and workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
