"""What `lorenz init --tracker slack` writes and says."""

from lorenz.sdk import Starter
from lorenz.tracker.instructions import instructions

CONVERSATION_TYPES = ("channels", "groups", "im", "mpim")
SCOPES = (
    *(f"{kind}:history" for kind in CONVERSATION_TYPES),
    *("app_mentions:read", "chat:write", "files:read", "reactions:read", "reactions:write", "users:read"),
)
EVENTS = ("app_mention", *(f"message.{kind}" for kind in CONVERSATION_TYPES), "reaction_added", "reaction_removed")

STARTER = Starter(
    settings="""\
api_key: $SLACK_BOT_TOKEN
app_token: $SLACK_APP_TOKEN # Socket Mode: instant pickup, and the workpad's buttons.
bot_user_id: $SLACK_BOT_USER_ID
channels: [$SLACK_CHANNEL_ID]
users: [$SLACK_USER_ID] # Who may start and steer agents. Without the key, anyone in the channel may.
""",
    instructions=instructions(
        "This request is a Slack thread. Call `slack_read_thread` with issueId `{{ issue.id }}`:\n"
        "   the replies may add to the request, or ask for more after earlier work.",
        "Set the status to In Progress with `slack_update_status`, and keep your plan in `slack_workpad`.",
    ),
    next_steps=f"""\
1. At https://api.slack.com/apps, create an app from this manifest, and install it:

display_information:
  name: Lorenz
features:
  bot_user: {{display_name: Lorenz, always_online: true}}
  app_home: {{messages_tab_enabled: true, messages_tab_read_only_enabled: false}}
oauth_config:
  scopes:
    bot: [{", ".join(f'"{scope}"' for scope in SCOPES)}]
settings:
  socket_mode_enabled: true
  interactivity: {{is_enabled: true}}
  event_subscriptions:
    bot_events: [{", ".join(EVENTS)}]

2. Export SLACK_BOT_TOKEN (OAuth & Permissions) and SLACK_APP_TOKEN (Basic Information, App-Level Tokens, with the
   scope connections:write).
3. In the channel, type /invite @Lorenz. Export SLACK_CHANNEL_ID (at the foot of the channel's details), and
   SLACK_BOT_USER_ID and SLACK_USER_ID (Copy member ID, in the bot's profile and in yours).
""",
)
