judge:
  model: gpt-6.2-sol
