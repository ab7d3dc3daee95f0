image:
  repository: registry.example.com/tracepin
database: {existingSecret: tracepin}
broker: {existingSecret: tracepin}

providers:
  - name: openai
    apiKey: {existingSecret: tracepin, key: openai-key}
    config: {rpm: 5000, tpm: 2000000, share: 0.5}
  - name: local
    config: {base_url: "http://llm.models.svc:8000/v1", max_in_flight: 32}

config:
  judge: {model: "openai:gpt-6.2-sol"}
  budget: {max_calls: 20000}
