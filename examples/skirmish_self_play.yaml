# envbridge train --algo mappo --config examples/skirmish_self_play.yaml \
#     --launch "envbridge sim demo:skirmish --copies 128 --arg two_teams=true"
steps: 300_000
self_play: true
learning_rate: 0.004
anneal: true
# A pool keeps its first self, who plays at random. In a small one the learner meets it often enough to go on
# hunting a foe who does not come to fight.
pool_size: 4
snapshot_every: 30_000
mirror_share: 0.2
