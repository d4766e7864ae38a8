"""Build mmagri, with its configs, tools and model index inside the package, where mim looks for them."""

import runpy
import shutil
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
# The other tools are for maintainers.
MIM_PATHS = [
    'configs',
    'projects',
    'model-index.yml',
    *(
        f'tools/{name}'
        for name in ('train.py', 'test.py', 'dist_train.sh', 'analysis_tools', 'dataset_converters', 'misc')
    ),
]


def read_requirements(name: str) -> list[str]:
    lines = (ROOT / 'requirements' / f'{name}.txt').read_text(encoding='utf-8').splitlines()
    return [line for line in lines if line and not line.startswith('#')]


class BuildWithConfigs(build_py):
    """Copy ``MIM_PATHS`` to ``mmagri/.mim/``, without study results, which show dataset images."""

    def run(self) -> None:
        super().run()
        mim_directory = Path(self.build_lib, 'mmagri', '.mim')
        shutil.rmtree(mim_directory, ignore_errors=True)
        (mim_directory / 'tools').mkdir(parents=True)
        for path in MIM_PATHS:
            if (ROOT / path).is_dir():
                shutil.copytree(
                    ROOT / path, mim_directory / path, ignore=shutil.ignore_patterns('__pycache__', 'results')
                )
            else:
                shutil.copy(ROOT / path, mim_directory / path)


class DistributionWithData(Distribution):
    """Include ``data_files`` in an editable install, for which setuptools calls ``has_data``."""

    has_data = Distribution.has_data_files


setup(
    name='mmagri',
    version=runpy.run_path(str(ROOT / 'mmagri' / 'version.py'))['__version__'],
    description='From labeled field images to a crop or weed detector and a spray decision, on MMYOLO',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='GPL-3.0-only',
    python_requires='>=3.14',
    packages=find_packages(include=['mmagri', 'mmagri.*']),
    package_data={'mmagri': ['py.typed', '*.pyi']},
    # Beside a wheel's data directory, purelib is installed into site-packages, also by an editable install.
    data_files=[
        ('../purelib', [f'mmagri/compat/startup/{name}' for name in ('mmagri_startup.pth', '_mmagri_startup.py')])
    ],
    install_requires=read_requirements('runtime'),
    extras_require={name: read_requirements(name) for name in ('export', 'field', 'devices', 'dev')},
    entry_points={'console_scripts': ['mmagri = mmagri.cli:run_and_exit']},
    distclass=DistributionWithData,
    cmdclass={'build_py': BuildWithConfigs},
)
