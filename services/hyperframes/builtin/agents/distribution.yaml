agents:
  distribution-agent:
    responsibility_scope: >-
      Hands results to the person who asked and delivers them to configured channels. It is answerable for
      each recipient getting only what their role allows, and for nothing being sent twice unasked.
    run: hyperframes.agents.distribution.agent:agent
    permissions: [DISTRIBUTION_SEND]
    timeout: 10m
    concurrency: 32
    skills:
      hand_over:
        input_schema:
          properties:
            title: {type: string}
            text: {default: '', type: string}
            files: {default: [], items: {$ref: '#/$defs/Artifact'}, maxItems: 50, type: array}
            rows:
              anyOf: [$ref: '#/$defs/Artifact', type: 'null']
              default:
              description: The row-level CSV, for roles that may read it.
            note:
              anyOf: [type: string, type: 'null']
              default:
              description: A last line, which a router rule may set by role.
          required: [title]
          title: Handover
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
          properties:
            message: {type: string}
            files: {items: {$ref: '#/$defs/Artifact'}, type: array}
          required: [message, files]
          title: HandedOver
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
      deliver:
        input_schema:
          properties:
            title: {type: string}
            text: {default: '', type: string}
            files: {default: [], items: {$ref: '#/$defs/Artifact'}, maxItems: 50, type: array}
            rows:
              anyOf: [$ref: '#/$defs/Artifact', type: 'null']
              default:
              description: The row-level CSV, for roles that may read it.
            channel: {description: A name in channels.yaml., type: string}
            data: {default: null, description: JSON to send along with the text.}
            language:
              anyOf: [type: string, type: 'null']
              default:
              description: 'Of the footer: en or zh.'
          required: [title, channel]
          title: Delivery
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
          properties:
            channel: {type: string}
            type: {type: string}
            role: {type: string}
            status:
              description: 'Partial: some addresses were refused.'
              enum: [delivered, partial]
              type: string
            delivery_id: {type: string}
            delivered_at: {format: date-time, type: string}
            message_id:
              anyOf: [type: string, type: 'null']
              description: What the receiving system calls the message, if anything.
            files: {items: {$ref: '#/$defs/SentFile'}, type: array}
            omitted: {items: {$ref: '#/$defs/Omission'}, type: array}
            shortened: {description: Whether the text was cut to the channel's limit., type: boolean}
            refused_recipients: {items: {type: string}, type: array}
            rows_written: {anyOf: [type: integer, type: 'null']}
          required:
            - channel
            - type
            - role
            - status
            - delivery_id
            - delivered_at
            - message_id
            - files
            - omitted
            - shortened
            - refused_recipients
            - rows_written
          title: Receipt
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Omission:
              properties:
                name: {type: string}
                reason:
                  enum: [role, not_selected, unsupported, too_large, too_small]
                  type: string
              required: [name, reason]
              title: Omission
              type: object
            SentFile:
              properties: {name: {type: string}, sha256: {type: string}}
              required: [name, sha256]
              title: SentFile
              type: object
