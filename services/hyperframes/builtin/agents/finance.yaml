agents:
  finance-agent:
    responsibility_scope: >-
      Reads ledgers and orders, and is answerable for every total being exact and every source line being
      accounted for. It hands on figures; the rows go only to an admin.
    run: hyperframes.agents.finance.agent:agent
    permissions: [FINANCE_READ_INVOICE]
    timeout: 10m
    concurrency: 4
    skills:
      analyse:
        cache: 24h
        input_schema:
          description: The run's whole input. The layout fields describe the ledger; other agents' fields are ignored.
          properties:
            columns:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default: {}
              description: A header for a role; null for none.
            date_order: {anyOf: [type: string, type: 'null'], default: null}
            decimal_mark: {anyOf: [{enum: [., ','], type: string}, type: 'null'], default: null}
            signs:
              anyOf:
                - {enum: [as_written, reversed, positive, negative], type: string}
                - {type: 'null'}
              default:
            leave_out:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default: {}
              description: For a header, the values whose rows do not count.
            keep:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default: {}
              description: For a header, the values whose rows need no question.
            sheet:
              anyOf: [{items: {type: string}, type: array}, type: string, type: 'null']
              default:
            file_currency:
              anyOf: [type: string, type: 'null']
              default:
              description: Of rows that do not clearly name one.
            ledger: {anyOf: [$ref: '#/$defs/Artifact', type: 'null'], default: null}
            orders: {anyOf: [$ref: '#/$defs/Artifact', type: 'null'], default: null}
            previous_ledger: {anyOf: [$ref: '#/$defs/Artifact', type: 'null'], default: null}
            source: {anyOf: [{maxLength: 200, type: string}, type: 'null'], default: null}
            currency: {anyOf: [type: string, type: 'null'], default: null}
            campaign_id: {anyOf: [{maxLength: 200, type: string}, type: 'null'], default: null}
            budget:
              anyOf:
                - {exclusiveMaximum: 1e+18, minimum: 0.0, type: number}
                - {type: string}
                - {type: 'null'}
              default:
            period: {anyOf: [{maxLength: 200, type: string}, type: 'null'], default: null}
            scheduled_time:
              anyOf: [{format: date-time, type: string}, type: 'null']
              default:
              description: What `last-month` counts from.
            compare: {anyOf: [{const: previous, type: string}, type: 'null'], default: null}
            vendor_aliases:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default: {}
            exchange_rates:
              anyOf:
                - additionalProperties:
                    anyOf:
                      - {exclusiveMaximum: 1000000000.0, exclusiveMinimum: 0.0, type: number}
                      - {type: string}
                      - additionalProperties:
                          anyOf:
                            - {exclusiveMaximum: 1000000000.0, exclusiveMinimum: 0.0, type: number}
                            - {type: string}
                        type: object
                  type: object
                - {type: 'null'}
              default:
            layouts:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default: {}
          title: Request
          type: object
          $defs:
            Artifact:
              description: A file that travels by reference.
              properties:
                artifact_id: {type: string}
                name: {type: string}
                media_type: {type: string}
                size: {type: integer}
                sha256: {type: string}
                roles:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
                agents:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
              required: [artifact_id, name, media_type, size, sha256]
              title: Artifact
              type: object
        output_schema:
          properties: {summary: {$ref: '#/$defs/Summary'}, rows: {$ref: '#/$defs/Artifact'}}
          required: [summary, rows]
          title: Result
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Artifact:
              description: A file that travels by reference.
              properties:
                artifact_id: {type: string}
                name: {type: string}
                media_type: {type: string}
                size: {type: integer}
                sha256: {type: string}
                roles:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
                agents:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
              required: [artifact_id, name, media_type, size, sha256, roles, agents]
              title: Artifact
              type: object
            Budget:
              properties:
                amount: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                remaining: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                used: {anyOf: [type: number, type: 'null'], description: spend / budget}
              required: [amount, remaining, used]
              title: Budget
              type: object
            Change:
              properties:
                name: {type: string}
                current: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                previous: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                change: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                ratio:
                  anyOf: [type: number, type: 'null']
                  description: change / |previous|; null if previous is zero.
              required: [name, current, previous, change, ratio]
              title: Change
              type: object
            Comparison:
              properties:
                period: {type: string}
                previous_period: {type: string}
                partial:
                  description: Whether either period is only partly covered; a note says which.
                  type: boolean
                total: {$ref: '#/$defs/Change'}
                by_vendor:
                  description: Largest change, up or down, first.
                  items: {$ref: '#/$defs/Change'}
                  type: array
                other_vendors: {anyOf: [$ref: '#/$defs/Change', type: 'null']}
                by_category: {items: {$ref: '#/$defs/Change'}, type: array}
                other_categories: {anyOf: [$ref: '#/$defs/Change', type: 'null']}
              required:
                - period
                - previous_period
                - partial
                - total
                - by_vendor
                - other_vendors
                - by_category
                - other_categories
              title: Comparison
              type: object
            Customers:
              properties:
                count: {type: integer}
                repeat_buyers: {description: Customers with more than one order., type: integer}
                repeat_rate: {type: number}
                repeat_total:
                  description: Revenue from repeat buyers.
                  pattern: ^-?[0-9]+\.[0-9]{2,}$
                  type: string
                rows_without_customer: {type: integer}
                top: {items: {$ref: '#/$defs/Share'}, type: array}
              required: [count, repeat_buyers, repeat_rate, repeat_total, rows_without_customer, top]
              title: Customers
              type: object
            FileReading:
              description: How one file was read. `rows` is `counted + excluded + unreadable_rows`; empty lines are not 
                rows.
              properties:
                role: {enum: [ledger, previous_ledger, orders], type: string}
                name: {type: string}
                sha256: {type: string}
                sheets: {items: {type: string}, type: array}
                header_line: {anyOf: [type: integer, type: 'null']}
                columns:
                  additionalProperties: {type: string}
                  description: The header used for each of date, vendor, amount, ...
                  type: object
                date_order: {anyOf: [{enum: [dmy, mdy, ymd], type: string}, type: 'null']}
                decimal_mark: {enum: [., ','], type: string}
                rows: {type: integer}
                counted: {type: integer}
                excluded: {type: integer}
                unreadable_rows: {type: integer}
                unreadable:
                  description: The first 200; data.csv has them all.
                  items: {$ref: '#/$defs/UnreadableRow'}
                  type: array
                quality_score: {type: number}
              required:
                - role
                - name
                - sha256
                - sheets
                - header_line
                - columns
                - date_order
                - decimal_mark
                - rows
                - counted
                - excluded
                - unreadable_rows
                - unreadable
                - quality_score
              title: FileReading
              type: object
            Note:
              description: Something that a reader should know. `message` is the English wording of code and parameters.
              properties:
                code:
                  enum:
                    - unreadable_rows
                    - repeated_rows
                    - negative_rows
                    - voided_rows
                    - other_side_rows
                    - transfer_rows
                    - left_out_rows
                    - outlays_reversed
                    - breakdown_rows
                    - signs_reversed
                    - negative_total
                    - totals_reconciled
                    - totals_differ
                    - balance_rows
                    - footer_rows
                    - credits_negated
                    - amounts_scaled
                    - outside_period
                    - other_campaigns
                    - undated_rows
                    - missing_vendor
                    - missing_category
                    - similar_vendors
                    - vendors_merged
                    - currency_converted
                    - tax_mismatch
                    - tax_rate_mismatch
                    - partial_period
                    - no_previous_period
                    - periods_differ
                    - sheets_skipped
                  type: string
                file: {enum: [ledger, previous_ledger, orders], type: string}
                level: {enum: [info, warning], type: string}
                params:
                  additionalProperties:
                    anyOf:
                      - {type: integer}
                      - {type: string}
                      - {items: {type: integer}, type: array}
                      - {items: {type: string}, type: array}
                  type: object
                message: {type: string}
              required: [code, file, level, params, message]
              title: Note
              type: object
            Period:
              properties:
                label: {type: string}
                start: {format: date, type: string}
                end: {format: date, type: string}
              required: [label, start, end]
              title: Period
              type: object
            Remainder:
              description: Everything that a list of shares leaves out.
              properties:
                count: {type: integer}
                total: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                rows: {type: integer}
              required: [count, total, rows]
              title: Remainder
              type: object
            Revenue:
              properties:
                rows: {type: integer}
                total: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                first_date: {anyOf: [{format: date, type: string}, type: 'null']}
                last_date: {anyOf: [{format: date, type: string}, type: 'null']}
                by_month:
                  description: In date order, with undated rows last.
                  items: {$ref: '#/$defs/Share'}
                  type: array
                other_months:
                  anyOf: [$ref: '#/$defs/Remainder', type: 'null']
                  description: Months before the latest 240.
                by_region: {items: {$ref: '#/$defs/Share'}, type: array}
                other_regions: {anyOf: [$ref: '#/$defs/Remainder', type: 'null']}
                orders:
                  description: Distinct order ids, cancellations included; rows if there is no id.
                  type: integer
                average_order_value:
                  anyOf: [{pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}, type: 'null']
                  description: Of the orders with a positive total.
                refund_rows: {type: integer}
                refund_total: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                customers: {anyOf: [$ref: '#/$defs/Customers', type: 'null']}
              required:
                - rows
                - total
                - first_date
                - last_date
                - by_month
                - other_months
                - by_region
                - other_regions
                - orders
                - average_order_value
                - refund_rows
                - refund_total
                - customers
              title: Revenue
              type: object
            Share:
              description: One vendor, category, region or month (`2024-06`). The name is empty for rows that give none.
              properties:
                name: {type: string}
                total: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                rows: {type: integer}
              required: [name, total, rows]
              title: Share
              type: object
            Spend:
              properties:
                rows: {type: integer}
                total: {pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}
                first_date: {anyOf: [{format: date, type: string}, type: 'null']}
                last_date: {anyOf: [{format: date, type: string}, type: 'null']}
                by_month:
                  description: In date order, with undated rows last.
                  items: {$ref: '#/$defs/Share'}
                  type: array
                other_months:
                  anyOf: [$ref: '#/$defs/Remainder', type: 'null']
                  description: Months before the latest 240.
                vendors: {type: integer}
                top_vendors:
                  description: Largest first. Empty if the file has no vendor column.
                  items: {$ref: '#/$defs/Share'}
                  type: array
                other_vendors: {anyOf: [$ref: '#/$defs/Remainder', type: 'null']}
                categories: {type: integer}
                by_category:
                  description: Largest first. Empty if the file has no category column.
                  items: {$ref: '#/$defs/Share'}
                  type: array
                other_categories: {anyOf: [$ref: '#/$defs/Remainder', type: 'null']}
                net_total: {anyOf: [{pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}, type: 'null']}
                tax_total: {anyOf: [{pattern: '^-?[0-9]+\.[0-9]{2,}$', type: string}, type: 'null']}
              required:
                - rows
                - total
                - first_date
                - last_date
                - by_month
                - other_months
                - vendors
                - top_vendors
                - other_vendors
                - categories
                - by_category
                - other_categories
                - net_total
                - tax_total
              title: Spend
              type: object
            Summary:
              properties:
                version: {const: 1, default: 1, type: integer}
                currency: {type: string}
                campaign_id: {anyOf: [type: string, type: 'null']}
                test_data: {type: boolean}
                source:
                  anyOf: [type: string, type: 'null']
                  description: The configured source that was read; null for an upload.
                period: {anyOf: [$ref: '#/$defs/Period', type: 'null']}
                spend: {$ref: '#/$defs/Spend'}
                revenue: {anyOf: [$ref: '#/$defs/Revenue', type: 'null']}
                roi:
                  anyOf: [type: number, type: 'null']
                  description: (revenue - spend) / spend, to four places.
                budget: {anyOf: [$ref: '#/$defs/Budget', type: 'null']}
                comparison: {anyOf: [$ref: '#/$defs/Comparison', type: 'null']}
                quality_score: {type: number}
                files: {items: {$ref: '#/$defs/FileReading'}, type: array}
                notes: {items: {$ref: '#/$defs/Note'}, type: array}
              required:
                - version
                - currency
                - campaign_id
                - test_data
                - source
                - period
                - spend
                - revenue
                - roi
                - budget
                - comparison
                - quality_score
                - files
                - notes
              title: Summary
              type: object
            UnreadableRow:
              properties:
                line: {type: integer}
                reason:
                  enum:
                    - amount_missing
                    - amount_unreadable
                    - date_unreadable
                    - date_missing
                    - extra_cells
                    - unclear_total
                    - not_a_record
                  type: string
              required: [line, reason]
              title: UnreadableRow
              type: object
