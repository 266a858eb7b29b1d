# Who is on the team, and what each promises. After changing a skill's types, run `hyperframes contracts sync`.
agents:
  pricing-agent:
    responsibility_scope: Prices an order, and is answerable for the total being right.
    run: pricing:agent
    skills:
      quote:
        input_schema:
          title: Order
          type: object
          required: [quantity, unit_price]
          properties:
            quantity: {type: integer, minimum: 1}
            unit_price: {anyOf: [{type: number}, {type: string}]}
        output_schema:
          title: Quote
          type: object
          required: [total]
          properties:
            total: {type: string}
          error_handling: {on_missing_input: structured_error}
