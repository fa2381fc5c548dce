"""The judge that needs no LLM."""
