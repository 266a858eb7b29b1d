id: quote
description: Prices an order.
activities:
  - {id: price, type: TASK, skill: quote, input: "${input}"}
output: ${price}
