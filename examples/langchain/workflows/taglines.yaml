id: taglines
description: Writes a tagline for each product, and asks a person once that has cost too much.
inputSchema:
  type: object
  required: [products]
  properties:
    products: {type: array, items: {type: string}}
guards: {maxCost: 0.05}
activities:
  - id: each
    type: FOR_EACH
    items: ${input.products}
    # A skill reports its spending afterwards, so each one at work may go past the budget once.
    concurrency: 4
    activities:
      - id: tagline
        type: TASK
        skill: write_tagline
        input: {product: "${item}"}
