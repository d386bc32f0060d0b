"""What a simulated person has beyond SMPL: flesh, clothes, hair, shoes and colours."""
