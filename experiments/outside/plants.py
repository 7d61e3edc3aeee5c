"""What a user would say of each plant, and how its simulators are wrong."""

from typing import NamedTuple


class Plant(NamedTuple):
    observations: str
    actions: str
    reward: str
    """As the package defines it, as far as the observations allow."""
    setpoints: str
    report_simulator: dict[str, float]
    """Factors on parameters. They were fixed before any policy was trained with them."""
    design_simulator: dict[str, float] | None = None
    """Only the plants on which the learner was designed have one."""
    roles: str = ""

    @property
    def description(self) -> dict[str, str]:
        columns = f"observations={self.observations}; actions={self.actions}"
        return {
            "columns": f"{columns}; setpoints={self.setpoints}; {self.roles}",
            "reward": self.reward,
        }


def tracking(measured, wanted, floor, envelope):
    """The package's reward: 1 with no error, falling with its logarithm to 0 at the envelope."""
    error = f"abs(next.{measured} - next.{wanted})"
    return f"clip(1 - log(1 + {error} / {floor}) / log(1 + {envelope} / {floor}), 0, 1)"


PLANTS = {
    "cstr": Plant(
        "Ca,T,Ca_set",
        "coolant",
        tracking("Ca", "Ca_set", 1e-4, 0.3),
        "Ca:Ca_set",
        {"UA": 1.15, "k0": 0.9, "V": 1.1},
        {"UA": 1.1, "k0": 1.15, "V": 0.8},
    ),
    "four_tank": Plant(
        "h1,h2,h3,h4,h1_set,h2_set",
        "pump1,pump2",
        f"({tracking('h1', 'h1_set', 1e-3, 1.45)} + {tracking('h2', 'h2_set', 1e-3, 1.45)}) / 2",
        "h1:h1_set,h2:h2_set",
        {"k2": 1.15, "a1": 0.9, "gamma2": 1.3},
        {"k1": 1.2, "a2": 1.1, "gamma1": 1.4},
    ),
    "ph_neutralization": Plant(
        "pH,base_flow,pH_set",
        "base",
        tracking("pH", "pH_set", 0.01, 10),
        "pH:pH_set",
        {"V": 0.75, "q1": 0.95, "q2_nominal": 1.4},
        {"V": 1.3, "q1": 1.06, "q2_nominal": 0.7},
    ),
    "distillation": Plant(
        "top,bottom,reflux_flow,boilup_flow,top_set,bottom_set",
        "reflux,boilup",
        f"{tracking('top', 'top_set', 1e-4, 1)} * {tracking('bottom', 'bottom_set', 1e-4, 1)}",
        "top:top_set,bottom:bottom_set",
        {"alpha": 1.02, "M_tray": 0.8, "zF_nominal": 0.96},
        {"alpha": 0.98, "M_tray": 1.3, "zF_nominal": 1.04},
    ),
    "boiler_drum": Plant(
        "level,pressure,steam,fuel_flow,feed_flow,level_set,pressure_set",
        "fuel,feed",
        f"({tracking('level', 'level_set', 1e-3, 0.25)}"
        f" + {tracking('pressure', 'pressure_set', 0.05, 40)}) / 2",
        "level:level_set,pressure:pressure_set",
        {"A_d": 0.85, "m_metal": 1.3, "T_d": 0.75},
        {"A_d": 1.2, "m_metal": 0.7, "T_d": 1.3},
        "disturbances=steam",
    ),
    "hvac": Plant(
        "T_air,T_out,heat,sun,clock_sin,clock_cos,T_set",
        "valve",
        tracking("T_air", "T_set", 0.1, 30),
        "T_air:T_set",
        {"Q_heat_max": 0.85, "cm_per_area": 1.3, "emitter_tau": 1.5},
        {"Q_heat_max": 1.25, "cm_per_area": 0.7, "U_wall": 1.4},
        "disturbances=T_out,sun,clock_sin,clock_cos",
    ),
    "battery": Plant(
        "charge,voltage,T_cell,power,power_set",
        "command",
        f"{tracking('power', 'power_set', 1e-3, 1)}"
        " * (1 - 0.1 * clip(0.1 * (next.charge - 0.5)**2 / 0.03, 0, 1))",
        "power:power_set",
        {"R0": 1.4, "capacity_As": 0.8, "power_max": 1.1},
    ),
    "wind_turbine": Plant(
        "speed,pitch_angle,torque_share,power,power_set",
        "pitch,torque",
        f"{tracking('power', 'power_set', 1e-3, 5)}"
        " * (1 - 0.02 * abs(20 * (pitch + 1) - next.pitch_angle) / 40)",
        "power:power_set",
        {"J_rotor": 1.25, "rho": 0.9, "eta_gen": 1.03},
    ),
    "cement_kiln": Plant(
        "lime,T_burning,T_exhaust,T_feed_end,raw_meal,fuel_flow,kiln_speed,lime_set",
        "fuel,speed",
        tracking("lime", "lime_set", 0.05, 100),
        "lime:lime_set",
        {"fuel_lhv": 1.03, "A_clinker": 0.85, "cp_refractory": 1.25},
        roles="disturbances=raw_meal",
    ),
    "glass_furnace": Plant(
        "T_crown,T_air,fuel_flow,reversal,T_set",
        "fuel",
        tracking("T_crown", "T_set", 1, 250),
        "T_crown:T_set",
        {"LHV": 1.03, "C_crown": 0.75, "U_wall": 1.3},
        roles="disturbances=reversal",
    ),
    "plane": Plant(
        "speed,altitude,climb,pitch,pitch_rate,path_angle,altitude_set,thrust,elevator,speed_set",
        "throttle,stick",
        tracking("altitude", "altitude_set", 1, 12191.4),
        "altitude:altitude_set",
        {"initial_mass": 1.1, "thrust_output_at_sea_level": 0.9, "I": 1.25},
        roles="disturbances=speed_set",
    ),
}
DESIGN = [name for name, plant in PLANTS.items() if plant.design_simulator]
