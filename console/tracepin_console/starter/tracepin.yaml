# yaml-language-server: $schema=tracepin-schemas/config.json
# Every key is optional. Keys stay in the environment: this file only names their variables.

providers:                      # the first is the default
  openai:
    api_key_env: OPENAI_API_KEY
  # anthropic:                  # then name its models as anthropic:MODEL
  # local:
  #   base_url: http://127.0.0.1:8080/v1

# judge:                        # compares answers and tool calls, and decides each `criterion`
#   model: openai:gpt-6.1-terra  # by default, the model under test

# assertions:                   # for every case of every suite
#   - must: [no_leaks]

# budget:
#   max_cost: 5                 # US dollars per run; the run then stops, and can be resumed
