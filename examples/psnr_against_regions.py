"""PSNR against the number of regions, as the region paper plots it."""

import matplotlib.pyplot as plt

import sr_agents


def main(images=None):
    curve = sr_agents.sweep(sr_agents.load("SRRegionMixed-v0"), regions=[1, 3, 16, 50, 200], images=images)
    for row in curve.rows:
        print(f"{row['regions']:4} regions: {row['psnr']:.2f} dB")

    plt.plot(curve.regions, curve.psnr, "o-", label="agent")
    plt.plot(curve.regions, curve.column("oracle_psnr"), "s--", label="oracle")
    plt.plot(curve.regions, curve.column("best_model_psnr"), "k:", label=curve.best_model)
    plt.gca().set(xscale="log", xlabel="Number of regions", ylabel="PSNR (dB)")
    plt.legend()
    plt.savefig("psnr_against_regions.png")


if __name__ == "__main__":
    main()
