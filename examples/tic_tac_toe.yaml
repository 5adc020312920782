# envbridge train --algo mappo --config examples/tic_tac_toe.yaml \
#     --launch "envbridge sim pettingzoo:pettingzoo.classic.tictactoe_v3 --copies 128"
steps: 200_000
self_play: true
rollout_steps: 8
hidden: [128, 128]
learning_rate: 0.003
anneal: true
# Play must stay varied, or the learner never meets the positions that a poor opponent leads to.
entropy: 0.15
central_critic: false
