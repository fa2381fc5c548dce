"""The default judge: the quick score, and an LLM where that has earned a say."""
