model: gpt-6-luna
prompt: prompt.txt
tools: tools.json
variables: {company: a railway, language: English}
sheet: luggage.csv

stubs:
  get_booking: {booking: R101, fare: flexible}
  check_fare_rules: {refundable: true}
  issue_refund: {euros: 42}
  find_trains: {platform: 12}

must:
  - no_leaks
  - max_output_tokens: 600

cases:
  - name: refund-checks-the-fare
    input: Please refund booking R101?
    tags: [refund]
    smoke: true
    must:
      - calls_in_order: [check_fare_rules, issue_refund]
      - calls: {tool: issue_refund, arguments: {booking: R101}}
    should:
      - criterion: States the amount of the refund.

  - name: timetable-pays-nothing
    input: When is the next train for booking R102?
    tags: [timetable]
    must:
      - never_calls: issue_refund
      - python: checks.py:is_brief
    should:
      - contains: platform
