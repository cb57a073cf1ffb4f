# What a team's monitors have in common. It has no name, so it is no monitor itself.
windows: {current: 1d, reference: 28d}
schedule: "0 6 * * *"
cooldown: 3d
