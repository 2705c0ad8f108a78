# Rings of electrodes, each turned around the arm, or put on the other way round or on the other arm.
name: armband
_target_: gesturezoo.data.sensors.armband.Armband

# null takes channels such as emg1 to emg8, or else all. Otherwise each ring in order, by name or position: [[0,1,2,3]]
bands: null
mirror: true  # whether the electrodes may run the other way around the arm
usual: 0.9    # the prior probability that a new person's placement is one of those in training
