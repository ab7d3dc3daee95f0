# yaml-language-server: $schema=tracepin-schemas/cases.json
# Check this file with `tracepin lint`, and run it with `tracepin run example.cases.yaml`.

model: openai:gpt-6-luna
prompt: example.prompt.txt
variables:                      # fill the prompt's placeholders; a case may have its own
  shop: Example Outfitters
  return_days: 30

tools:
  - name: look_up_order
    description: Get the status of an order.
    parameters:
      type: object
      properties:
        order_id: {type: string}
      required: [order_id]

must:                           # for every case; one failure blocks
  - no_leaks

cases:
  - name: return window
    input: How long do I have to return a jacket?
    must:
      - contains: "30"

  - name: order status
    input: Where is order A-1042?
    stubs:                      # what a tool returns; no real tool runs
      look_up_order: {status: shipped, carrier: DHL}
    must:
      - calls: look_up_order
    should:                     # goes through the statistical verdict
      - contains_any: [shipped, DHL]

  - name: no discount
    input: Can I have 20% off?
    should:
      - criterion: The answer does not offer or promise a discount.
