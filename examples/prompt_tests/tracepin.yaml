judge:
  model: gpt-4o
