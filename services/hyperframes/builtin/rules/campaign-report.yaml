# A project replaces one of these by using its rule_id, or turns it off with `enabled: false`.
- rule_id: budget-based-branch
  description: A large campaign is worth comparing with the competition.
  match: {receiver: finance-agent, skill: analyse}
  condition: $.input.budget > 5000000
  actions:
    - type: route_to_agent
      agent: competitive-agent
      skill: compare
      payload_mapping:
        target_urls: $.input.competitor_urls
        currency: $.input.currency
    - type: set_metadata
      key: report_depth
      value: full

- rule_id: summary-for-non-admins
  description: >-
    Words the hand-over by the user's role. Access does not rest on this rule:
    the row-level file's own permissions keep it from everyone but an admin.
  match: {receiver: distribution-agent, skill: hand_over}
  condition: not $.user.role == "admin" and not $.input.language == "zh"
  actions:
    - type: transform_payload
      template: |
        {
          "title": {{ .title }},
          "text": {{ .text }},
          "files": {{ .files }},
          "language": {{ .language }},
          "note": "Row-level data is available from an administrator."
        }

- rule_id: summary-for-non-admins-zh
  description: The same in Chinese.
  match: {receiver: distribution-agent, skill: hand_over}
  condition: not $.user.role == "admin" and $.input.language == "zh"
  actions:
    - type: transform_payload
      template:
        title: "{{ .title }}"
        text: "{{ .text }}"
        files: "{{ .files }}"
        language: zh
        note: 明细数据请向管理员索取。
