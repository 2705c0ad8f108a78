# Accelerometers, gyroscopes and magnetometers, each device turned any way or worn on the other side of the body.
name: imu
_target_: gesturezoo.data.sensors.imu.IMU

# null reads the devices from the channels' names, and takes unnamed channels for an accelerometer's x, y, z and then a
# gyroscope's. Otherwise, by name or position: [{accelerometer: [0,1,2], gyroscope: [3,4,5], magnetometer: [6,7,8]}]
devices: null
mirror: true  # whether a device may be on the other side of the body
usual: 0.8    # the prior probability that a new person's placement is one of those in training
