"""The workers, which make all provider calls: replay, the judge, rate limits, and the Celery task around them."""
