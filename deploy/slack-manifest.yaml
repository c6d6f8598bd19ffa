# The Slack app for nodgate. Paste it under "Create New App", "From a manifest". See docs/chat.md.
display_information:
  name: nodgate
  description: Asks people to approve what AI agents want to do.
features:
  bot_user:
    display_name: nodgate
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
    # For HTTP callbacks, set this, and socket_mode_enabled to false.
    # request_url: https://gate.example.com/slack/interactions
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
