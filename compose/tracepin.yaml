# The config of docker-compose.yml, which sets the database and the broker itself. See docs/config.md.
providers:
  openai:
    api_key_env: OPENAI_API_KEY
