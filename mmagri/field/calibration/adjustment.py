"""Fit a lens, the ground plane and the pose of the board in each image to the detected corners.

Boards that all lie on the ground cannot determine the focal length of a downward camera, which ordinary calibration
needs. They do determine the map from pixels to the ground, so weak priors hold what is not observable. Each board is
drawn toward the common plane by a robust prior: it tolerates uneven ground, and releases a board held in the air.
"""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from mmagri.field.calibration.board import BoardView
from mmagri.field.geometry.camera import project_points
from mmagri.field.geometry.lens import Lens

# The shared parameters, in units of half the image diagonal. Six for each board follow them: a rotation vector, the
# ideal image position of its center, and the logarithm of its depth over the focal length.
_LOG_FOCAL, _CENTER, _COEFFICIENTS, _PLANE_SLOPE, _LOG_PLANE_DEPTH = 0, slice(1, 3), slice(3, 6), slice(6, 8), 8
_PRINCIPAL_OFFSET = slice(9, 11)  # from the center of distortion; it stands for tangential distortion
_SHARED_COUNT, _POSE_COUNT = 11, 6
_PRIOR_SIGMAS = np.array([0.7, 0.05, 0.05, 0.5, 0.1, 0.04, 10, 10, 100, 0.015, 0.015])  # about zero

_TILT_SIGMA_RAD, _HEIGHT_SIGMA = math.radians(0.5), 0.002  # of a board on the ground; height over the camera's
_MAX_TILT_RAD, _MAX_HEIGHT_OFFSET = math.radians(8), 0.06  # beyond these a board is not on the ground
_MIN_NOISE_PX = 0.08  # the errors of print and paper are correlated, so the residuals understate them
_CAUCHY_SCALE = 2.5  # standard deviations
_DIFFERENCE_STEP = 1e-6
_MAX_ITERATION_COUNT = 60


class BoardAdjustment:
    """A robust least-squares fit of V views, which the constructor computes.

    Args:
        views: The board in each image.
        square_size_m: The printed width and height of a square.
        image_size: (width, height) in pixels.

    Attributes:
        parameters: The solution.
    """

    def __init__(self, views: Sequence[BoardView], square_size_m: np.ndarray, image_size: tuple[int, int]) -> None:
        self._image_size, self._unit_px = image_size, math.hypot(*image_size) / 2
        self._view_indices = np.repeat(np.arange(len(views)), [len(view.board_xy) for view in views])
        self._pixels_xy = np.concatenate([view.pixels_xy for view in views])
        self._board_m = np.pad(np.concatenate([view.board_xy for view in views]) * square_size_m, ((0, 0), (0, 1)))
        self._view_count, self._noise_px = len(views), 0.3
        candidates = np.zeros((25, _SHARED_COUNT))
        grid = product(np.log([0.55, 0.8, 1.2, 1.8, 3]), (0, -0.1, -0.2, -0.35, -0.5))
        candidates[:, [_LOG_FOCAL, _COEFFICIENTS.start]] = list(grid)
        self.parameters = min(
            map(self._initialize_poses, candidates),
            key=lambda parameters: np.log1p(self.compute_view_errors(parameters) ** 2).sum(),
        )
        for _ in range(2):  # the second pass corrects poses that were mirrored about the line of sight
            self.parameters = self._minimize_cost(self._initialize_poses(self.parameters[:_SHARED_COUNT]))
            self._noise_px = max(_MIN_NOISE_PX, float(np.median(self.compute_view_errors())) / math.sqrt(2))

    def get_lens(self, parameters: np.ndarray) -> Lens:
        """Return the lens that ``parameters`` describe."""
        center_px = np.divide(self._image_size, 2) + parameters[_CENTER] * self._unit_px
        return Lens(self._image_size, center_px, parameters[_COEFFICIENTS].tolist())

    def compute_plane_homography(self, parameters: np.ndarray) -> np.ndarray:
        """Return (3, 3), from undistorted pixels to meters on the ground, with an arbitrary origin and heading."""
        normal, height_m = _get_plane(parameters)
        right = np.cross((0, 1, 0), normal) / math.hypot(normal[0], normal[2])
        rays = np.linalg.inv(self._get_camera_matrix(parameters))
        return np.array([right, np.cross(right, normal), normal / height_m]) @ rays

    def project_board_points(self, parameters: np.ndarray, view_index: int, board_m: np.ndarray) -> np.ndarray:
        """Return the undistorted pixels of (N, 2) points on one board, given in meters from its center."""
        rotations, centers = _get_poses(parameters)
        pose = np.c_[rotations[view_index, :, :2], centers[view_index]]
        return project_points(self._get_camera_matrix(parameters) @ pose, board_m)

    def compute_view_errors(self, parameters: np.ndarray | None = None) -> np.ndarray:
        """Return (V,), the root mean square reprojection error of each view in pixels; by default of the solution."""
        squared_errors = (self._compute_errors(self.parameters if parameters is None else parameters) ** 2).sum(axis=1)
        return np.sqrt(np.bincount(self._view_indices, squared_errors) / np.bincount(self._view_indices))

    def find_ground_views(self) -> np.ndarray:
        """Return the (V,) mask of the boards that lie on the ground plane."""
        return _is_coplanar(_compute_plane_offsets(*_get_plane(self.parameters), *_get_poses(self.parameters)))

    def sample_parameters(self, sample_count: int, scale: float) -> np.ndarray:
        """Return (sample_count, parameters), drawn about the solution with ``scale`` times its standard errors."""
        jacobian = self._compute_jacobian(self.parameters)
        factor = np.linalg.cholesky(jacobian.T @ jacobian, upper=True)
        noise = np.random.default_rng(0).standard_normal((len(self.parameters), sample_count))
        return self.parameters + scale * np.linalg.solve(factor, noise).T

    def _get_camera_matrix(self, parameters: np.ndarray) -> np.ndarray:
        focal_px = math.exp(parameters[_LOG_FOCAL]) * self._unit_px
        center_px = self.get_lens(parameters).center_px + parameters[_PRINCIPAL_OFFSET] * self._unit_px
        return np.array([[focal_px, 0, center_px[0]], [0, focal_px, center_px[1]], [0, 0, 1]])

    def _initialize_poses(self, shared: np.ndarray) -> np.ndarray:
        """Return all parameters for the lens in ``shared``. The plane is that of the most boards, or of the first."""
        focal, lens, poses = math.exp(shared[_LOG_FOCAL]), self.get_lens(shared), []
        rays = project_points(np.linalg.inv(self._get_camera_matrix(shared)), lens.undistort_points(self._pixels_xy))
        for index in range(self._view_count):
            is_in_view = self._view_indices == index
            _, rotation, center = cv2.solvePnP(
                self._board_m[is_in_view], rays[is_in_view], np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
            )
            x, y, depth = center.ravel()
            poses.append([*rotation.ravel(), focal * x / depth, focal * y / depth, math.log(abs(depth) / focal)])
        parameters = np.r_[shared, np.array(poses).ravel()]
        rotations, centers = _get_poses(parameters)
        normals = rotations[:, :, 2]
        groups = [
            _is_coplanar(_compute_plane_offsets(normal, normal @ center, rotations, centers))
            for normal, center in zip(normals, centers, strict=True)
        ]
        # Two boards in the air may be coplanar by chance.
        is_ground = max(groups, key=lambda group: group.sum() + 1.5 * group[0])
        normal = np.median(normals[is_ground], axis=0)
        normal /= np.linalg.norm(normal)
        parameters[_PLANE_SLOPE] = normal[:2] / normal[2]
        parameters[_LOG_PLANE_DEPTH] = math.log(abs(np.median(centers[is_ground] @ normal)) / focal)
        return parameters

    def _compute_errors(self, parameters: np.ndarray) -> np.ndarray:
        """Return (corners, 2), the reprojection errors in pixels."""
        rotations, centers = (values[self._view_indices] for values in _get_poses(parameters))
        points = np.einsum('nij,nj->ni', rotations, self._board_m) + centers
        ideal_xy = points @ self._get_camera_matrix(parameters)[:2].T / points[:, 2:]
        return self.get_lens(parameters).distort_points(ideal_xy) - self._pixels_xy

    def _compute_residuals(self, parameters: np.ndarray) -> np.ndarray:
        """Return two residuals for each corner, four for each board's offset from the plane, and the priors."""
        offsets = _compute_plane_offsets(*_get_plane(parameters), *_get_poses(parameters))
        return np.r_[
            _apply_cauchy_loss(self._compute_errors(parameters) / self._noise_px).ravel(),
            _apply_cauchy_loss(offsets / (*[_TILT_SIGMA_RAD] * 3, _HEIGHT_SIGMA)).ravel(),
            parameters[:_SHARED_COUNT] / _PRIOR_SIGMAS,
        ]

    def _compute_jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """Use finite differences. A residual depends on one pose only, so all poses are perturbed at once."""
        residuals = self._compute_residuals(parameters)
        jacobian = np.zeros((len(residuals), len(parameters)))
        row_views = np.r_[np.repeat(self._view_indices, 2), np.repeat(np.arange(self._view_count), 4)]
        for index in range(_SHARED_COUNT + _POSE_COUNT):
            perturbed = parameters.copy()
            perturbed[index if index < _SHARED_COUNT else slice(index, None, _POSE_COUNT)] += _DIFFERENCE_STEP
            derivatives = (self._compute_residuals(perturbed) - residuals) / _DIFFERENCE_STEP
            if index < _SHARED_COUNT:
                jacobian[:, index] = derivatives
            else:
                jacobian[np.arange(len(row_views)), index + _POSE_COUNT * row_views] = derivatives[: len(row_views)]
        return jacobian

    def _minimize_cost(self, parameters: np.ndarray) -> np.ndarray:
        """Run Levenberg-Marquardt. SciPy has it, but is not installed on the edge device that holds the camera."""
        residuals, damping = self._compute_residuals(parameters), 1e-4
        for _ in range(_MAX_ITERATION_COUNT):
            jacobian, cost = self._compute_jacobian(parameters), residuals @ residuals
            hessian, gradient = jacobian.T @ jacobian, jacobian.T @ residuals
            while damping < 1e6:
                step = np.linalg.solve(hessian + damping * np.diag(hessian.diagonal() + 1), -gradient)
                if abs(step).max() < 2 and self.get_lens(parameters + step).is_invertible():
                    new_residuals = self._compute_residuals(parameters + step)
                    if new_residuals @ new_residuals < cost:
                        parameters, residuals, damping = parameters + step, new_residuals, damping / 10
                        break
                damping *= 10
            if cost - residuals @ residuals < 1e-3:
                break
        return parameters


def _get_poses(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each board's (V, 3, 3) rotation and its (V, 3) center in meters, in camera coordinates."""
    poses, focal = parameters[_SHARED_COUNT:].reshape(-1, _POSE_COUNT), math.exp(parameters[_LOG_FOCAL])
    centers = np.c_[poses[:, 3:5], np.full(len(poses), focal)] * np.exp(poses[:, 5:])
    return np.array([cv2.Rodrigues(pose[:3])[0] for pose in poses]), centers


def _get_plane(parameters: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the ground's downward unit normal in camera coordinates, and the camera's height in meters."""
    normal = np.r_[parameters[_PLANE_SLOPE], 1]
    return normal / np.linalg.norm(normal), math.exp(parameters[_LOG_FOCAL] + parameters[_LOG_PLANE_DEPTH])


def _compute_plane_offsets(
    normal: np.ndarray, height_m: float, rotations: np.ndarray, centers: np.ndarray
) -> np.ndarray:
    """Return (V, 4): each board's normal minus ``normal``, and its distance from the plane over ``height_m``."""
    return np.c_[rotations[:, :, 2] - normal, centers @ normal / height_m - 1]


def _is_coplanar(offsets: np.ndarray) -> np.ndarray:
    return (np.linalg.norm(offsets[:, :3], axis=1) < _MAX_TILT_RAD) & (abs(offsets[:, 3]) < _MAX_HEIGHT_OFFSET)


def _apply_cauchy_loss(residuals: np.ndarray) -> np.ndarray:
    """Scale each row so that its squared norm is the Cauchy loss of the original row."""
    ratios = (residuals**2).sum(axis=1, keepdims=True) / _CAUCHY_SCALE**2 + 1e-12
    return residuals * np.sqrt(np.log1p(ratios) / ratios)
