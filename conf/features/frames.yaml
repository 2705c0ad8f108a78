# Every frame, standardised by channel, for the chain models.
name: frames
_target_: gesturezoo.data.features.frames.Frames
gives: frames
