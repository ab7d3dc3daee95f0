"""`tracepin lint`: what is wrong with prompts, tools and case files, before any call."""
