agents:
  competitive-agent:
    responsibility_scope: >-
      Reads competitors' public product pages, and is answerable for each price being the one that the
      page states. It sees no ledger.
    run: hyperframes.agents.competitive.agent:agent
    permissions: [COMPETITIVE_READ_WEB]
    timeout: 3m
    concurrency: 4
    skills:
      compare:
        input_schema:
          properties:
            target_urls:
              anyOf: [{items: {type: string}, type: array}, type: 'null']
              default:
              description: Product pages, one product each.
            currency:
              anyOf: [type: string, type: 'null']
              default:
              description: The ISO code to convert prices to.
          title: Request
          type: object
        output_schema:
          description: Each page asked for is in `competitors`, in `notes` or in both, in the order asked.
          properties:
            competitors: {items: {$ref: '#/$defs/Competitor'}, type: array}
            notes: {items: {$ref: '#/$defs/Note'}, type: array}
            rates:
              anyOf: [$ref: '#/$defs/Rates', type: 'null']
              default:
              description: For converting later, if no currency was asked for.
          required: [competitors, notes, rates]
          title: Comparison
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Competitor:
              description: A page that gave a price.
              properties:
                url: {type: string}
                name: {anyOf: [type: string, type: 'null'], default: null}
                price:
                  description: What a buyer pays, in the page's currency; the low end of a range.
                  type: string
                currency: {anyOf: [type: string, type: 'null'], default: null}
                high_price:
                  anyOf: [type: string, type: 'null']
                  default:
                  description: The high end, where the page has a range.
                list_price:
                  anyOf: [type: string, type: 'null']
                  default:
                  description: The usual price, during a sale.
                converted_price: {anyOf: [type: string, type: 'null'], default: null}
                converted_high_price: {anyOf: [type: string, type: 'null'], default: null}
                converted_currency: {anyOf: [type: string, type: 'null'], default: null}
                rate_date:
                  anyOf: [{format: date, type: string}, type: 'null']
                  default:
                  description: The day of the ECB rate, if one was used.
              required:
                - url
                - name
                - price
                - currency
                - high_price
                - list_price
                - converted_price
                - converted_high_price
                - converted_currency
                - rate_date
              title: Competitor
              type: object
            Note:
              description: Why a page gave no price, or why its price was not converted.
              properties:
                url: {type: string}
                code:
                  enum:
                    - invalid_url
                    - address_refused
                    - robots_disallowed
                    - unreachable
                    - timeout
                    - http_error
                    - too_many_redirects
                    - too_large
                    - not_html
                    - no_price
                    - ambiguous_price
                    - several_products
                    - no_currency
                    - no_rate
                  type: string
                detail:
                  anyOf: [type: string, type: 'null']
                  default:
                  description: A status, a currency or the like; never prose.
                message:
                  description: The note in English, with its remedy if there is one.
                  type: string
              required: [url, code, detail, message]
              title: Note
              type: object
            Rates:
              description: One day's ECB reference rates.
              properties:
                day: {format: date, type: string}
                per_euro: {additionalProperties: {type: string}, type: object}
              required: [day, per_euro]
              title: Rates
              type: object
